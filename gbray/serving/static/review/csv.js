// CSV as rows of text.

export function parseCsv(text) {
  const rows = [];
  let row = [];
  for (const [, quoted, plain, end] of `${text.replace(/\r?\n$/, "")}\n`.matchAll(
    /(?:"((?:[^"]|"")*)"|([^,\r\n]*))(,|\r\n?|\n)/g,
  )) {
    row.push(quoted?.replaceAll('""', '"') ?? plain);
    if (end === ",") continue;
    rows.push(row);
    row = [];
  }
  return rows;
}

const quote = (cell) => (/[",\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);

// With the byte order mark by which spreadsheets tell UTF-8.
export const formatCsv = (rows) => `\ufeff${rows.map((row) => `${row.map(quote).join(",")}\n`).join("")}`;

// A spreadsheet would run text that starts like a formula, unless an apostrophe comes first.
export const asText = (cell) => cell.replace(/^(?=[=+\-@\t\r])/, "'");
export const fromText = (cell) => cell.replace(/^'(?=[=+\-@\t\r])/, "");
