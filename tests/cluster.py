"""Redis, PostgreSQL and `pricing worker`, on loopback ports of their own."""

import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from helpers import PRICING, ROOT, free_port, wait_for

PASSWORD = "not-for-the-logs"


@contextmanager
def running(command, log, **options):
    """In a process group of its own, all of which is gone afterwards."""
    with log.open("a") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True, **options)
    try:
        yield process
    finally:
        kill(process)


def kill(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@contextmanager
def services(folder):
    """The environment that a launcher and its workers need, with Dagster set up as the docs say."""
    folder.mkdir()
    (settings,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/scaling.md").read_text(), re.DOTALL)
    (folder / "dagster.yaml").write_text(settings)
    with redis(folder) as broker, postgres(folder) as database:
        yield os.environ | broker | {"DAGSTER_HOME": str(folder), "DAGSTER_PG_URL": database}


@contextmanager
def worker(project, log, environment, *options):
    with running([*PRICING, "worker", project, *options], log, env=environment) as process:
        wait_for(lambda: " ready." in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        yield process


@contextmanager
def redis(folder, certified_as="127.0.0.1"):
    """Over TLS. The environment that reaches it, and trusts its certificate."""
    port, key, certificate = free_port(), folder / "redis.key", folder / "redis.crt"
    names = ["-subj", "/CN=redis", "-addext", f"subjectAltName=IP:{certified_as}"]
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate, *names]
    subprocess.run(request, capture_output=True, check=True)
    tls = ["--tls-port", str(port), "--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no"]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", "0", "--save", "", "--requirepass", PASSWORD, *tls]
    with running(command, folder / "redis.log", cwd=folder):
        wait_for(lambda: _answers(port))
        yield {"PRICING_BROKER_URL": f"rediss://:{PASSWORD}@127.0.0.1:{port}/0", "SSL_CERT_FILE": str(certificate)}


@contextmanager
def postgres(folder):
    programs, port = Path(shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))), free_port()
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as data, (folder / "postgres.log").open("w") as log:
        if user:
            shutil.chown(data, user)

        def call(program, *arguments):
            command = [programs.with_name(program), "-D", data, *arguments]
            subprocess.run(command, user=user, cwd=data, stdout=log, stderr=log, check=True)

        call("initdb", "--username=dagster", "--auth=trust", "--encoding=UTF8", "--no-sync")
        call("pg_ctl", "start", "-o", f"-h 127.0.0.1 -p {port} -k {data} -F")
        try:
            yield f"postgresql+psycopg2://dagster@127.0.0.1:{port}/postgres"
        finally:
            call("pg_ctl", "stop", "--mode=immediate")


def _answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
