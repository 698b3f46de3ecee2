const [filter, gaps, count] = ["filter", "gaps", "count"].map((id) => document.getElementById(id));
const rows = [...document.querySelectorAll("#matrix tbody tr")].map((row) => ({
  row,
  text: [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase(),
}));

function show() {
  const words = filter.value.toLowerCase().split(/\s+/);
  let shown = 0;
  for (const { row, text } of rows) {
    row.hidden = (gaps.checked && !row.classList.contains("gap")) || !words.every((word) => text.includes(word));
    shown += !row.hidden;
  }
  count.value = `${shown} of ${rows.length} rows`;
}

filter.addEventListener("input", show);
gaps.addEventListener("input", show);
show();
