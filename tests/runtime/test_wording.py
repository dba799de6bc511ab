import pytest

from osq.runtime.wording import without_secrets


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:hu/sh@host/a.osq", "https://host/a.osq"),
        ("https://hush@host/a.osq?signature=hush", "https://host/a.osq"),
        ("az://tiles/a.osq?sig=hush", "az://tiles/a.osq"),
        ("http://host:8080/a@2x.osq", "http://host:8080/a@2x.osq"),
        ("http://[::1]:8080/a@2x.osq", "http://[::1]:8080/a@2x.osq"),
        ("abfs://tiles@account/a.osq", "abfs://tiles@account/a.osq"),
    ],
)
def test_a_message_shows_all_of_a_url_but_its_secrets(url, shown):
    assert without_secrets(f"{url}: not found") == f"{shown}: not found"
