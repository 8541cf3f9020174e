"""A real PostgreSQL and a real MariaDB, each on a free loopback port with a folder of its own."""

import contextlib
import glob
import os
import shutil
import signal
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import psycopg
import pymysql
import pytest
from pymysql.constants import CLIENT

from tests.servers import eventually, free_port

# Neither runs as root.
_USER = "nobody" if os.geteuid() == 0 else None


def _binary(name):
    folders = [os.environ["PATH"], "/usr/sbin", *glob.glob("/usr/lib/postgresql/*/bin")]
    found = shutil.which(name, path=os.pathsep.join(folders))
    if not found:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"{name} was not found; install it with: make databases")
    return found


@contextlib.contextmanager
def _folder():
    with tempfile.TemporaryDirectory() as folder:
        if _USER:
            shutil.chown(folder, _USER)
        yield folder


@contextlib.contextmanager
def _running(command, folder, connect, stop_signal):
    def answers():
        assert process.poll() is None, log.read_text()
        try:
            connect().close()
        except (psycopg.OperationalError, pymysql.OperationalError):
            return False
        return True

    log = Path(folder, "log")
    with log.open("wb") as output:
        process = subprocess.Popen(command, cwd=folder, user=_USER, stdout=output, stderr=output)
    try:
        eventually(answers, 120)
        yield
    finally:
        process.send_signal(stop_signal)
        process.wait()


@contextlib.contextmanager
def postgres():
    """Gives a function that connects, in autocommit mode."""
    with _folder() as folder:
        port, data = free_port(), f"{folder}/data"
        initdb = [_binary("initdb"), "-D", data, "-U", "test", "-A", "trust", "-E", "UTF8"]
        initdb += ["--no-sync", "--no-locale"]
        subprocess.run(initdb, cwd=folder, user=_USER, check=True, capture_output=True)
        command = [_binary("postgres"), "-D", data, "-F", "-h", "127.0.0.1", "-p", str(port)]
        address = f"host=127.0.0.1 port={port} user=test dbname=postgres"
        connect = partial(psycopg.connect, address, autocommit=True, prepare_threshold=None)
        with _running([*command, "-k", folder], folder, connect, signal.SIGQUIT):
            yield connect


@contextlib.contextmanager
def mariadb():
    """Gives a function that connects, in autocommit mode, to a database named shop."""
    with _folder() as folder:
        port, settings = free_port(), ["--no-defaults", f"--datadir={folder}/data"]
        settings += ["--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=0"]
        install = [_binary("mariadb-install-db"), *settings, "--skip-test-db", "--force"]
        subprocess.run(install, cwd=folder, user=_USER, check=True, capture_output=True)
        command = [_binary("mariadbd"), *settings, "--bind-address=127.0.0.1", f"--port={port}"]
        command += [f"--socket={folder}/socket", "--skip-grant-tables"]
        connect = partial(
            pymysql.connect,
            host="127.0.0.1",
            port=port,
            user="test",
            autocommit=True,
            client_flag=CLIENT.MULTI_STATEMENTS,
        )
        with _running(command, folder, connect, signal.SIGKILL):
            with connect() as first:
                run(first, "CREATE DATABASE shop")
            yield partial(connect, database="shop")


def run(connection, text):
    """The rows of the text's last statement."""
    with connection.cursor() as cursor:
        cursor.execute(text)
        while cursor.nextset():
            pass
        return list(cursor.fetchall()) if cursor.description else []
