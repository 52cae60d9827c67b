import xlsxwriter

import fastcast as fc

IDS = [
    ["1.10", "1.20"],
    ["+4917012", "+4917013"],
    ["1E5", "2E3"],
    ["-A", "'-A"],
    ["007", "7"],
    ["1", "2"],
    ["871685900012345671", "871685900012345672"],
    ["NA", "null"],
    ["true", "false"],
    ["2024-01", "2024-02"],
    ["=1+1", "@x"],
]


def read(tmp_path, content, **options):
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return fc.read_table(path, **options)


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd.mm.yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)
    return path
