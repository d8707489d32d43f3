"""Tasks and predictions in other tools' formats."""
