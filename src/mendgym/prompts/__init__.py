"""Parts for prompts that suit any kind of task: finding the relevant code, and fitting it into a token budget."""
