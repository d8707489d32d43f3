"""The check by what a training script really does."""
