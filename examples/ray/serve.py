"""Serves an ONNX model with Ray Serve. A request is JSON, with a nested list for each input.

serve run serve:application model=/path/to/model.onnx replicas=4 cores=2
"""

from __future__ import annotations

import asyncio

import infini
import ray
from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse


@serve.deployment
class Replica:
    """Ray makes one in each worker, so the model is loaded once there."""

    def __init__(self, path: str) -> None:
        cores = ray.get_runtime_context().get_assigned_resources()["CPU"]
        self.model = infini.load(path, threads=max(int(cores), 1))
        self.turn = asyncio.Lock()  # One run takes all of this worker's cores.

    async def __call__(self, request: Request) -> JSONResponse:
        try:
            inputs = await request.json()
            async with self.turn:
                outputs = await asyncio.to_thread(self.model.run, inputs)
        except (ValueError, infini.InputError) as error:
            return JSONResponse({"error": str(error)}, status_code=400)
        return JSONResponse({name: array.tolist() for name, array in outputs.items()})


def application(arguments: dict[str, str]) -> serve.Application:
    return Replica.options(
        num_replicas=int(arguments.get("replicas", 2)),
        ray_actor_options={"num_cpus": int(arguments.get("cores", 1))},
    ).bind(arguments["model"])
