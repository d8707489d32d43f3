"""The rules of each game: what a model is asked, told and paid. An episode never calls a model."""
