from slugs import slug


def test_words_are_joined():
    assert slug("Spring Sale") == "spring-sale"


def test_punctuation_goes():
    assert slug("  50% off, today!  ") == "50-off-today"
