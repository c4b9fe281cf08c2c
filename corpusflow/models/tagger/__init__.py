"""The BiGRU-CRF tagger: trained with torch, and run in int8 on a CPU or in float16 on a GPU."""
