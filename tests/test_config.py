import pytest
from support import ROOT, refusal

from cueline.daemon import config
from cueline.daemon.settings import Settings


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "config.yaml").write_text(text, encoding)
    return config.load(tmp_path / "config.yaml")


def test_the_example_is_what_init_writes_by_default():
    example = ROOT / "config.yaml"
    assert example.read_text() == config.render(Settings())
    assert config.load(example) == Settings()


def test_written_settings_read_back(tmp_path):
    values = {
        "name": "on",
        "learn": {"iada": {"learning_rate": 1e-5}},
        "schedule": {"cron": "* * * * 0"},
    }
    settings = Settings.model_validate(values)
    assert load(tmp_path, config.render(settings)) == settings


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    assert load(tmp_path, "serve:\r\n  port: 81\r\n", encoding).serve.port == 81


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("serve: {prot: 81}", ["serve.prot", "81", "Did you mean 'port'"]),
        ("serve: {port: many}", ["serve.port", "'many'", "integer"]),
        ("serve: {port: yes}", ["serve.port", "True", "number"]),
        ("serve: 81", ["serve is 81", "port"]),
        ("store: {blobs: 'gs://a'}", ["store.blobs", "s3://BUCKET"]),
        ("learn: {method: magic}", ["learn.method", "magic", "coss"]),
        ("schedule: {every: .nan}", ["schedule.every", "finite"]),
        ("schedule: {cron: daily}", ["schedule.cron", "daily", "five fields"]),
        ("schedule: {cron: 0 2 30 2 *}", ["schedule.cron", "No time matches"]),
        ("store: {url: here}", ["store.url", "sqlite:///"]),
        ("serve: {port: 1}\nserve: {cache: 2}", ["'serve' is given twice", "line 2"]),
        ("a: &a [1]\nb: *a", ["quotes"]),
        ("[" * 5000, ["not valid YAML"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_named_with_its_fix(tmp_path, text, words):
    with pytest.raises(config.ConfigError) as error:
        load(tmp_path, text)
    assert [word for word in words if word not in str(error.value)] == []


def test_a_section_whose_keys_are_all_commented_out_has_its_defaults(tmp_path):
    assert load(tmp_path, "serve:\n  # port: 81\n") == Settings()


def test_the_environment_overrides_the_file(tmp_path, monkeypatch):
    monkeypatch.setenv("CUELINE_SERVE__PORT", "82")
    serve = load(tmp_path, "serve: {port: 81, cache: 3}").serve
    assert (serve.port, serve.cache) == (82, 3)
    monkeypatch.setenv("CUELINE_SERVE__PROT", "82")
    with pytest.raises(config.ConfigError, match="CUELINE_SERVE__PROT"):
        load(tmp_path, "")


def test_the_domain_width_cannot_change_under_a_store(fresh, monkeypatch):
    monkeypatch.setenv("CUELINE_STREAM__DOMAIN_WIDTH", "5")
    assert "was made with 30" in refusal(fresh, "status")


@pytest.mark.parametrize(
    ("key", "path"), [("INBOX", "."), ("PROCESSED", "state"), ("PROCESSED", "inbox/done")]
)
def test_a_folder_that_is_emptied_may_hold_nothing_else(fresh, monkeypatch, key, path):
    monkeypatch.setenv(f"CUELINE_STREAM__{key}", path)
    assert "folder of its own" in refusal(fresh, "run", "--once")
