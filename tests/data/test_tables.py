import pytest

from gbray.data.tables import read_sheets, to_csv


def test_plain_numbers_are_written_as_they_are_and_formulas_as_text():
    cells = ["-1", "+2.5", "-1e-3", "-1+2", "=1", "-", "@a"]
    assert to_csv(cells, []).decode().strip().split(",") == ["-1", "+2.5", "-1e-3", "'-1+2", "'=1", "'-", "'@a"]


@pytest.mark.parametrize(
    ("text", "last_row"),
    [
        ("image,label\na.png,x;y\nb.png,x;z\n", ["b.png", "x;z"]),
        ('image,label\n0,";\n;\n;0"\n', ["0", ";\n;\n;0"]),
        ("1;a;0,5\n0;b;1,5\n", ["0", "b", "1,5"]),
        ("label,bag,f1\n1,a|1,2\n0,b|1,3\n", ["0", "b|1", "3"]),
    ],
)
def test_the_delimiter_is_the_one_that_splits_most_rows_alike(text, last_row):
    (rows,) = read_sheets(text.encode(), "table.csv")
    assert rows[-1] == last_row
