"""Run in OpenEnv's environment: play episodes with its client, all open at once. Reads a job, and prints each turn."""

import asyncio
import json
import sys

from openenv.core import GenericEnvClient


async def play(job, episode, all_open):
    turns = []
    async with GenericEnvClient(job["url"], message_timeout_s=600, headers=job.get("headers")) as env:
        await all_open.wait()
        for move in episode:
            try:
                result = await (env.step(move) if "completion" in move else env.reset(**move))
                turns.append(
                    result.observation | {"reward": result.reward, "done": result.done, "state": await env.state()}
                )
            except Exception as error:
                turns.append({"error": str(error)})
    return turns


async def main(job):
    all_open = asyncio.Barrier(len(job["episodes"]))
    print(json.dumps(await asyncio.gather(*(play(job, episode, all_open) for episode in job["episodes"]))))


asyncio.run(main(json.load(sys.stdin)))
