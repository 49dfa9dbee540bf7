from inferdeck.schemas import conditions


def test_a_value_has_one_spelling_but_text_is_left_alone():
    assert [conditions.format_value(value) for value in (0.20, 8.0, True, "1.10")] == ["0.2", "8", "true", "1.10"]


def test_secrets_are_told_from_token_counts():
    assert all(map(conditions.is_secret, ["api_key", "apiKey", "HF_TOKEN", "token", "db_password", "Authorization"]))
    assert not any(map(conditions.is_secret, ["max_tokens", "tokenizer", "eos_token", "key_dtype"]))
