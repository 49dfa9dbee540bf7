from inferdeck.schemas import conditions


def test_numbers_and_booleans_are_normalised_but_text_is_not():
    assert [conditions.format_value(value) for value in (0.20, 8.0, True, "1.10")] == ["0.2", "8", "true", "1.10"]


def test_secret_keys_are_recognised_but_token_counts_are_not():
    assert all(map(conditions.is_secret, ["api_key", "apiKey", "HF_TOKEN", "token", "db_password", "Authorization"]))
    assert not any(map(conditions.is_secret, ["max_tokens", "tokenizer", "eos_token", "key_dtype"]))
