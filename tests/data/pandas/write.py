"""Writes a checkpoint of pandas objects, and their values as text, for the pandas that is found.

Run from this folder: pandas 0.25 to 1.3 with Python 3.8 and torch 1.7, and later ones with Python
3.10 and torch 2.1. The tests read what they load with `described`.
"""
import datetime
import json

import pandas as pd
import torch

ZONE = datetime.timezone(datetime.timedelta(hours=2))


def described(value):
    """Labels, values and time zones, in words that are the same for every release."""
    if isinstance(value, pd.DataFrame):
        return {str(name): described(column) for name, column in value.items()}
    if isinstance(value, pd.Series):
        return [described(value.index), list(map(str, value))]
    return list(map(str, value)) if isinstance(value, pd.Index) else str(value)


def values():
    days = pd.date_range("2020-01-01", periods=3)
    return {
        "frame": pd.DataFrame({"epoch": [1, 2, 3], "loss": [0.5, 0.25, None], "tag": list("abc")}),
        "integer_index": pd.Series(list("abc"), index=[0, 20, 40]),
        "float_index": pd.Series([1, 2], index=[0.5, 1.5]),
        "dates": pd.Series([1, 2, 3], index=days),
        "date_column": pd.DataFrame({"at": days, "zoned": days.tz_localize(ZONE)}),
        "durations": pd.Series(pd.to_timedelta([1, 2], unit="s")),
        "periods": pd.Series([1, 2], index=pd.period_range("2020-01", periods=2, freq="M")),
        "categories": pd.Series(pd.Categorical(list("aba"))),
        "levels": pd.Series([1, 2], index=pd.MultiIndex.from_tuples([("a", 1), ("b", 2)])),
        "intervals": pd.interval_range(0, 2),
        "nullable": pd.Series([1, 2], dtype="Int64"),
        "timestamp": pd.Timestamp("2020-01-02 03:04", tz=ZONE),
        "not_a_time": pd.NaT,
    }


if __name__ == "__main__":
    found = values()
    if pd.__version__ < "1.1":
        del found["periods"]  # pandas 3 cannot read them.
    if pd.__version__ < "1":
        # Its MultiIndex is made of a class that pandas 3 no longer reads.
        torch.save({"weight": torch.ones(2), "levels": found.pop("levels")}, "unreadable.pt")
    said = json.dumps({name: described(value) for name, value in found.items()})
    checkpoint = {"weight": torch.ones(2), "values": found, "described": said}
    torch.save(checkpoint, "pandas%s.pt" % pd.__version__)
