"""Ask the model about one problem: within the budgets, and never twice for a call that the log already holds."""

from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass, field

from mendgym.policy.model import Completion, ContextOverflowError, Message, Policy, Sampling, Tools
from mendgym.runs.output import Event
from mendgym.solve.log import Journal
from mendgym.solve.settings import SolverSettings

_SMALLEST_PROMPT_TOKENS = 400


@dataclass
class Asker:
    policy: Policy
    log: Journal
    task: str
    settings: SolverSettings
    calls: int = 0
    tokens: int = 0
    ceiling: int = 10**9  # on a prompt's tokens, lowered when the model's context overflows
    counts: Counter[str] = field(default_factory=Counter)  # of the events that `once` has logged

    @property
    def has_tokens_left(self) -> bool:
        limits = (self.tokens, self.settings.task_tokens), (self.log.tokens, self.settings.run_tokens)
        return all(not limit or used < limit for used, limit in limits)

    @property
    def can_ask(self) -> bool:
        return self.has_tokens_left or bool(self.log.earlier(self.task, "call", self.calls))

    @property
    def can_play(self) -> bool:
        return self.can_ask or bool(self.log.earlier(self.task, "episode", self.counts["episode"]))

    def ask(
        self,
        role: str,
        prompt: Callable[[int], list[Message]],
        budget: int,
        temperature: float,
        n: int,
        tools: Tools = (),
    ) -> list[tuple[int, Completion]]:
        """Up to `n` completions, each with its call's number. `prompt` builds the messages for a token budget."""
        found: list[tuple[int, Completion]] = []
        while len(found) < n and self.can_ask:
            event = self.log.earlier(self.task, "call", self.calls)
            if not event:
                event = {"role": role, **self._call(prompt, budget, temperature, n - len(found), tools)}
                if role == "agent":  # its turns are logged one by one
                    del event["messages"]
                self.log.write(self.task, "call", self.calls, event)
            found += [(self.calls, Completion(**completion)) for completion in event["completions"]]
            self.tokens += event["prompt_tokens"] + event["completion_tokens"]
            self.calls += 1
        return found

    def once(self, kind: str, fields: Event) -> Event:
        """Log the next event of this kind. If an earlier run did, that one stands."""
        number = self.counts[kind]
        self.counts[kind] += 1
        self.log.write(self.task, kind, number, fields)
        return self.log.earlier(self.task, kind, number) or fields

    def _call(
        self, prompt: Callable[[int], list[Message]], budget: int, temperature: float, n: int, tools: Tools
    ) -> dict[str, object]:
        while True:
            budget = min(budget, self.ceiling)
            messages, allowance = prompt(budget), min(self.settings.reply_tokens, self.ceiling)
            sampling = Sampling(
                temperature=temperature,
                max_tokens=allowance,
                n=n,
                seed=self.settings.seed * 10_000 + self.calls,
                tools=tools,
            )
            try:
                response = self.policy.complete(messages, sampling)
                return {"messages": messages, "temperature": temperature, **asdict(response)}
            except ContextOverflowError:
                if budget <= _SMALLEST_PROMPT_TOKENS:
                    raise
                self.ceiling = max(_SMALLEST_PROMPT_TOKENS, budget // 2)
