"""Notes what a message changes in state and in init's variables, whichever name it goes through."""
