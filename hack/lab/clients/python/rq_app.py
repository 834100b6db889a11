import sys

from rq import Queue, Worker

from common import connect, repeat, say

queue = Queue(connection=connect())


def step(number):
    queue.enqueue("common.say", "done", number)
    say("queued", number)


if sys.argv[1:] == ["worker"]:
    Worker([queue], connection=queue.connection).work(logging_level="WARNING")
else:
    repeat(step, 0.3, [__file__, "worker"])
