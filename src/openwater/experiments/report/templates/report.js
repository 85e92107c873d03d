for (const button of document.querySelectorAll("button[data-text]")) {
  const label = button.textContent;
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(button.dataset.text);
      button.textContent = "Copied";
    } catch {
      button.textContent = "The browser refused: open the file";
    }
    setTimeout(() => (button.textContent = label), 1500);
  });
}

addEventListener("beforeprint", () => {
  for (const topic of document.querySelectorAll("details")) topic.open = true;
});
