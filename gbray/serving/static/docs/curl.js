// A request as a curl command.

const forShell = (text) => (/^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

function field(name, value) {
  // To curl's -F, a text that starts with @ or < names a file, and a semicolon or a comma may end a value.
  if (value instanceof File) {
    const path = /[,;"\\]/.test(value.name) ? `"${value.name.replace(/["\\]/g, "\\$&")}"` : value.name;
    return `-F ${forShell(`${name}=@${path}`)}`;
  }
  return `${/^[\w.-]+$/.test(value) ? "-F" : "--form-string"} ${forShell(`${name}=${value}`)}`;
}

// The key itself stays off the page. A service that has none ignores the header.
export function curl({ path, fields, accept }) {
  const parts = ['curl -H "Authorization: Bearer $GBRAY_API_KEY"'];
  if (accept) parts.push(`-H ${forShell(`Accept: ${accept}`)}`);
  for (const [name, value] of Object.entries(fields ?? {})) parts.push(field(name, value));
  if (accept === "image/png") parts.push("-o answer.png");
  return [...parts, forShell(new URL(path, location.href).href)].join(" ");
}
