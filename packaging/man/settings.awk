# Turns docs/configuration.md into scalws.yaml(5). A table's row becomes a tagged paragraph.

function escape(s,    parts, n, i, out) {
	n = split(s, parts, /\\/)
	out = parts[1]
	for (i = 2; i <= n; i++) out = out "\\e" parts[i]
	gsub(/-/, "\\-", out)
	return "\\&" out
}

function inline(s,    parts, n, i, out) {
	while (match(s, /\[[^]]+\]\([a-z]+\.md[^)]*\)/)) {
		split(substr(s, RSTART + 1, RLENGTH - 2), parts, /\]\(/)
		s = substr(s, 1, RSTART - 1) parts[1] " (" parts[2] ")" substr(s, RSTART + RLENGTH)
	}
	n = split(escape(s), parts, "`")
	for (i = 1; i <= n; i++) out = out (i % 2 ? parts[i] : "\\fB" parts[i] "\\fR")
	return out
}

function cells(into,    row) {
	row = $0
	gsub(/^\| *| *\|$/, "", row)
	return split(row, into, / *\| */)
}

BEGIN { print ".TH SCALWS.YAML 5 \"\" scalws\n.SH NAME\nscalws.yaml \\- configuration of scalwsd" }
/^```/ { print (code = !code) ? ".PP\n.EX" : ".EE"; next }
code { print escape($0); next }
/^# / { print ".SH DESCRIPTION"; next }
/^#/ { macro = $1 == "##" ? ".SH " : ".SS "; gsub(/^#+ |`/, ""); print macro $0; next }
/^$/ { columns = 0; paragraph = 1; next }
/^\| *---/ { next }
/^\|/ && !columns { columns = cells(heading); next }
/^\|/ {
	cells(cell)
	print ".TP\n" inline(cell[1]) "\n" inline(cell[columns])
	for (c = 2; c < columns; c++) if (cell[c] != "") print ".br\n" heading[c] ": " inline(cell[c])
	next
}
/^- / { print ".IP \\(bu 2\n" inline(substr($0, 3)); paragraph = 0; next }
{ print (paragraph ? ".PP\n" : "") inline($0); paragraph = 0 }
END { print ".SH SEE ALSO\n.BR scalwsctl (1),\n.BR scalwsd (8),\n.I /usr/share/doc/scalws/" }
