"""What the Python applications share. hack/lab/src/clients.rs describes what they print."""

import itertools
import os
import subprocess
import sys
import time

from redis import Redis, RedisCluster, Sentinel

env = os.environ
mode = env["MODE"]
ssl = "SSL" in env


def sentinels():
    addresses = env.get("EXTERNAL_SENTINELS") or f"{env['SENTINEL_HOST']}:{env['SENTINEL_PORT']}"
    return [(host, int(port)) for host, port in (address.split(":") for address in addresses.split(","))]


def connect():
    if mode == "sentinel":
        sentinel = Sentinel(sentinels(), sentinel_kwargs={"password": env["PASSWORD"], "ssl": ssl})
        client = sentinel.master_for(env["SENTINEL_MASTER"], password=env["PASSWORD"], ssl=ssl)
    elif mode == "shards":
        client = RedisCluster.from_url(env["URI"])
    else:
        client = Redis(host=env["HOST"], port=int(env["PORT"]), password=env["PASSWORD"], ssl=ssl)
    return client


def say(*words):
    # One write, since a worker prints to the same pipe. Celery replaces sys.stdout.
    os.write(1, (" ".join(map(str, words)).replace("\n", " ") + "\n").encode())


def repeat(step, seconds, worker=None):
    """Calls step with 0, 1, 2 and so on, until the worker, which is the arguments of a second program, exits."""
    process = worker and subprocess.Popen([sys.executable, *worker])
    for number in itertools.count():
        if process and process.poll() is not None:
            sys.exit("the worker has exited")
        try:
            step(number)
        except Exception as error:  # noqa: BLE001
            say("failed", repr(error))
        time.sleep(seconds)
