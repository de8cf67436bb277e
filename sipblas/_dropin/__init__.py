"""Runs the blocks of other people's models here, whenever that gives what their own code would."""
