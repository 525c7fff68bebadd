import re

import pytest

from pricing_pipeline.core.errors import InputError
from pricing_pipeline.settings.file import load_settings, settings_template
from pricing_pipeline.settings.model import Settings


def load(folder, text, encoding="utf-8"):
    (folder / "pricing.toml").write_text(text, encoding=encoding)
    return load_settings(folder / "pricing.toml")


def test_the_template_sets_nothing_and_shows_every_setting(tmp_path):
    assert load(tmp_path, settings_template(), "utf-8-sig") == Settings()
    everything = load(tmp_path, re.sub(r"^# (?=\w+ = |\[)", "", settings_template(), flags=re.MULTILINE))
    for name, section in everything:
        if hasattr(section, "model_fields_set"):
            assert section.model_fields_set == set(type(section).model_fields), name


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[model]\nanchr = 'none'", r"\[model\] anchr is not a setting. Did you mean 'anchor'"),
        ("memory = 0.9", r"belongs under \[model\]"),
        ("[modle]", "Did you mean 'model'"),
        ("[model]\nmemory = 1.5", r"\[model\] memory should be less than 1, not 1.5"),
        ("[model]\nanchor = 'avg'", "'none', 'average', 'loss_averse' or 'lowest'"),
        ("[model]\ncontrols = 'deal'", "should be a valid list"),
        ("[model]\ncontrols = ['price']", "cannot be a control"),
        ("[model]\nanchor = none", "not valid TOML.*line 2"),
        ("[columns]\nweek_start = 'date'", 'other way round: date = "week_start"'),
        ("[input]\nencoding = 'klingon'", "no text encoding"),
        ("[operations]\ntimezone = 'Europe/Londn'", "Did you mean 'Europe/London'"),
        ("[operations]\nwebhook_url = 'file:///x'", "webhook_url"),
    ],
)
def test_mistakes_name_the_setting_and_the_fix(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text)
