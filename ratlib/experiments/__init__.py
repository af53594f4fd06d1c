"""The paper's experiments: which runs, how they are stored, and what they show."""
