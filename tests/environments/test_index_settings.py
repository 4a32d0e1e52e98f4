"""The user's index, proxy and certificate settings reach a build."""

import pytest

from repopilot.domain.errors import InputError
from repopilot.environments.index_settings import read_index_settings
from repopilot.sandbox.local import LocalSandbox
from repopilot.sandbox.protocol import Spec
from tests.projects import write_files


@pytest.fixture
def box(settings, store):
    with LocalSandbox(settings, store).open(Spec()) as box:
        yield box


@pytest.fixture
def access_with(tmp_path):
    def read(pip="", uv="", netrc="", **variables):
        write_files(tmp_path, {"pip.conf": pip, "uv.toml": uv, "netrc": netrc})
        files = {"PIP_CONFIG_FILE": "pip.conf", "UV_CONFIG_FILE": "uv.toml", "NETRC": "netrc"}
        return read_index_settings({name: str(tmp_path / file) for name, file in files.items()} | variables)

    return read


def test_pips_configuration_is_put_in_uvs_terms(access_with, box):
    pip = "\ufeff[global]\r\nindex-url = https://me:p%40ss@a.invalid/s\r\nextra-index-url = https://b.invalid/s\r\n"
    access = access_with(pip=pip + "proxy = http://proxy.invalid\r\n", CLOUD_TOKEN="unrelated")
    variables = access.grant(box, in_container=True)
    assert variables["UV_DEFAULT_INDEX"] == variables["PIP_INDEX_URL"] == "https://me:p%40ss@a.invalid/s"
    assert (variables["UV_INDEX"], variables["UV_INDEX_STRATEGY"]) == ("https://b.invalid/s", "unsafe-best-match")
    assert variables["HTTPS_PROXY"] == "http://proxy.invalid"
    assert "CLOUD_TOKEN" not in variables
    assert set(access.secrets) == {"p%40ss", "p@ss"}


def test_uvs_settings_come_first_and_only_the_indexs_login_leaves_netrc(access_with, box):
    access = access_with(
        pip="[global]\nindex-url = https://pip.invalid",
        uv='[[index]]\nname = "ours"\nurl = "https://uv.invalid/s"\ndefault = true',
        netrc="machine uv.invalid login me password right\nmachine bank.invalid login me password private",
    )
    variables = access.grant(box, in_container=True)
    assert variables["UV_DEFAULT_INDEX"] == "ours=https://me:right@uv.invalid/s"
    assert variables["PIP_INDEX_URL"] == "https://me:right@uv.invalid/s"
    assert "private" not in str(variables)


def test_certificates_and_wheels_are_copied_in_and_a_missing_folder_is_dropped(access_with, box, tmp_path):
    write_files(tmp_path, {"ca.pem": "certificate", "wheels/a.whl": "wheel"})
    access = access_with(PIP_CERT=f"{tmp_path}/ca.pem", PIP_FIND_LINKS=f"{tmp_path}/wheels {tmp_path}/absent")
    variables = access.grant(box, in_container=True)
    assert box.get(variables["SSL_CERT_FILE"], 100) == b"certificate"
    assert box.get(variables["UV_FIND_LINKS"].removeprefix("file://") + "/a.whl", 100) == b"wheel"


def test_a_broken_configuration_is_refused_without_quoting_it(access_with):
    with pytest.raises(InputError, match="pip config debug") as refused:
        access_with(pip="index-url = https://me:hunter2@a.invalid")
    assert "hunter2" not in str(refused.value)
