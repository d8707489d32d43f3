"""Run in Harbor's environment: run the trials on standard input side by side, and print their results by name."""

import asyncio
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harbor.agents.nop import NopAgent
from harbor.models.trial.config import TrialConfig
from harbor.trial.trial import Trial


class Scripted(NopAgent):
    """Each step is the name of a method of the environment, then its arguments. What they give is the metadata."""

    def __init__(self, *arguments, steps=(), **keywords):
        super().__init__(*arguments, **keywords)
        self.steps = steps

    async def run(self, instruction, environment, context):
        answers = []
        context.metadata = {"answers": answers}
        for method, *arguments in self.steps:
            try:
                result = await getattr(environment, method)(*arguments)
                answers.append(result and [result.return_code, result.stdout])
            except Exception as error:
                answers.append(f"{type(error).__name__}: {error}")


class Interrupting(NopAgent):
    """Uses the event loop and its only shared thread during a long command, then stops the environment."""

    async def run(self, instruction, environment, context):
        command = asyncio.create_task(environment.exec("sleep 100"))
        await asyncio.sleep(0.2)
        await asyncio.to_thread(Path.cwd)
        was_running = not command.done()
        await environment.stop(delete=True)
        (ending,) = await asyncio.gather(command, return_exceptions=True)
        context.metadata = {"was_running": was_running, "was_cut_short": isinstance(ending, Exception)}


async def result_of(config):
    try:
        trial = await Trial.create(TrialConfig.model_validate(config))
    except ValueError as error:
        return {"refusal": str(error)}
    return (await trial.run()).model_dump(mode="json")


async def main(configs):
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(max_workers=1))
    results = await asyncio.gather(*map(result_of, configs))
    print(json.dumps({config["trial_name"]: result for config, result in zip(configs, results, strict=True)}))


asyncio.run(main(json.load(sys.stdin)))
