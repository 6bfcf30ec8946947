from prometheus_client.parser import text_string_to_metric_families


def samples(text):
    """Each value, under its name without the prefix, followed by its labels' values."""
    return {
        " ".join([sample.name.removeprefix("flywheel_"), *sample.labels.values()]): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
