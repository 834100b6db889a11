from celery import Celery

from common import env, mode, repeat, say

if mode == "sentinel":
    broker = f"sentinel://:{env['PASSWORD']}@{env['SENTINEL_HOST']}:{env['SENTINEL_PORT']}"
    app = Celery("celery_app", broker=broker)
    app.conf.broker_transport_options = {
        "master_name": env["SENTINEL_MASTER"],
        "sentinel_kwargs": {"password": env["PASSWORD"]},
    }
else:
    app = Celery("celery_app", broker=env["URI"])


@app.task(name="work")
def work(number):
    say("done", number)


def step(number):
    work.delay(number)
    say("queued", number)


if __name__ == "__main__":
    repeat(step, 0.2, ["-m", "celery", "--quiet", "--app=celery_app", "worker", "--concurrency=1"])
