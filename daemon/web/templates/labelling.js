const form = document.getElementById("labelling");
const samples = [...form.querySelectorAll(".sample")];
const fields = (sample) => sample.querySelectorAll("input");
const isDone = (sample) => fields(sample)[0].value || fields(sample)[1].checked;
let at = samples.findLastIndex(isDone) + 1;
let saving = false;

function show() {
  samples.forEach((sample, index) => (sample.hidden = index !== at));
  samples[at + 1]?.querySelector("img")?.removeAttribute("loading"); // So that it is there in time.
  const labelled = samples.filter((sample) => fields(sample)[0].value).length;
  document.getElementById("progress").textContent =
    at < samples.length ? `Sample ${at + 1} of ${samples.length}` : `Done: ${labelled} labels to save`;
  document.getElementById("last").textContent =
    at ? `Last answer: ${fields(samples[at - 1])[0].value || "skipped"}` : "";
  document.activeElement.blur();
  if (at === samples.length) document.getElementById("saving").scrollIntoView({ block: "nearest" });
}

function record(label, skipped) {
  [fields(samples[at])[0].value, fields(samples[at])[1].checked] = [label, skipped];
}

function answer(label) {
  if (at === samples.length) return;
  record(label, !label);
  at += 1;
  show();
}

function undo() {
  if (at === 0) return;
  at -= 1;
  record("", false);
  show();
}

const buttons = [...form.querySelectorAll("button[data-key]")];
for (const button of buttons) {
  button.addEventListener("click", button.id === "undo" ? undo : () => answer(button.value));
}
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  if (event.target.matches(".sample input") && event.key === "Enter") {
    event.preventDefault();
    answer(event.target.value.trim());
  } else if (event.key === "Enter" && !event.target.matches("input, button, a")) {
    event.preventDefault();
    samples[at]?.querySelector("input").focus();
  } else if (!event.target.matches("input, #save")) {
    const button = buttons.find((each) => each.dataset.key === event.key.toLowerCase());
    if (button) {
      event.preventDefault();
      button.click();
    } else if (event.key.length === 1) {
      samples[at]?.querySelector("input").focus(); // The rest of a name must not count as keys.
    }
  }
});
form.addEventListener("submit", () => (saving = true));
addEventListener("beforeunload", (event) => {
  if (!saving && samples.some(isDone)) event.preventDefault();
});
show();
