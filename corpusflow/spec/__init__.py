"""Job files as pydantic models."""
