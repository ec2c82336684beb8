"""Server startup, shutdown and startup errors."""

import signal
import socket

import pytest


@pytest.fixture
def occupied_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield str(listener.getsockname()[1])


def test_dotenv_is_read_environment_overrides_it_and_ctrl_c_stops_cleanly(shell, start_process):
    windows_dotenv = "\ufeffCITEWELL_API_KEYS=team:long-secret\r\nCITEWELL_AUDIT_VERBOSITY=wrong\r\n"
    shell.write_files({".env": windows_dotenv})
    service = start_process(cwd=shell.directory, audit_verbosity="minimal")

    assert service.http.get("/v1/runs").status_code == 401
    assert service.get_json("/v1/runs", headers={"Authorization": "Bearer long-secret"})["items"] == []
    service.stop(signal.SIGINT)
    assert service.process.returncode == 0
    assert "Traceback" not in "".join(service.log)


def test_second_server_on_a_data_directory_fails_and_the_first_is_still_discovered(shell, offline_service):
    assert "Another Citewell server" in shell.run_command("serve", "--port", "0").get_error_line(returncode=1)
    assert offline_service.url in shell.run_command("research", "").stderr


def test_port_in_use_is_reported(shell, occupied_port):
    line = shell.run_command("serve", "--port", occupied_port).get_error_line()
    assert line.endswith(f"port {occupied_port}: Address already in use.")


def test_public_host_without_keys_is_rejected_before_binding(shell, occupied_port):
    # Binding first would fail on the occupied port, with a different message.
    assert (
        "CITEWELL_API_KEYS"
        in shell.run_command("serve", "--host", "0.0.0.0", "--port", occupied_port).get_error_line()
    )
    assert not (shell.directory / "data").exists()


@pytest.mark.parametrize(
    ("setting", "value", "expected"),
    [
        ("audit_verbosity", "hunter2", "CITEWELL_AUDIT_VERBOSITY must be full or minimal"),
        (
            "status_persistence_throttle_seconds",
            "-731",
            "CITEWELL_STATUS_PERSISTENCE_THROTTLE_SECONDS must be",
        ),
        ("model", "hunter2", "CITEWELL_MODEL must be openai:NAME"),
        ("search_providers", "hunter2", "CITEWELL_SEARCH_PROVIDERS must be one or more of"),
        ("model", "anthropic:hunter2", "ANTHROPIC_API_KEY must be set"),
    ],
)
def test_invalid_setting_error_is_one_line_with_its_name_but_not_its_value(shell, setting, value, expected):
    line = shell.run_command("serve", "--port", "0", **{setting: value}).get_error_line()
    assert expected in line
    assert value.removeprefix("anthropic:") not in line
