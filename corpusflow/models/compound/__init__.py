"""The compound model, which joins a base model's short words into long ones."""
