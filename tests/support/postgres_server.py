"""A temporary PostgreSQL server on loopback, for the tests and the benchmarks."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path


def find_postgres_bin_directory():
    """The directory of `initdb`: $RESIGHT_POSTGRES_BIN, or on the PATH. None if there is none."""
    initdb_path = shutil.which("initdb", path=os.environ.get("RESIGHT_POSTGRES_BIN"))
    return initdb_path and Path(initdb_path).resolve().parent


@contextmanager
def run_postgres_server():
    """Yield the server's URL, without a database."""
    # The server refuses to run as root.
    user = {"user": "nobody", "group": "nogroup"} if os.geteuid() == 0 else {}
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as directory:
        if user:
            shutil.chown(directory, **user)

        def run_program(program, *arguments):
            command = [
                find_postgres_bin_directory() / program,
                "-D",
                f"{directory}/data",
                *arguments,
            ]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=directory, **user)

        run_program("initdb", "--username=tester", "--auth=trust", "--no-sync", "--encoding=UTF8")
        settings = f"-h 127.0.0.1 -p {port} -k {directory} -c maintenance_work_mem=1GB"
        run_program("pg_ctl", "--wait", "--log", f"{directory}/log", "-o", settings, "start")
        try:
            yield f"postgresql://tester@127.0.0.1:{port}"
        finally:
            run_program("pg_ctl", "--wait", "--mode=immediate", "stop")
