// Text and files into and out of the page. Joined in front of each component's own script.
async function copyText(text, holder) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {  // A page that is neither https nor local has no clipboard object.
    const area = holder.appendChild(Object.assign(document.createElement("textarea"), {value: text}));
    area.select();
    const copied = document.execCommand("copy");
    area.remove();
    return copied;
  }
}

function download(name, content) {
  const href = URL.createObjectURL(new Blob([content], {type: "application/octet-stream"}));
  Object.assign(document.createElement("a"), {href, download: name}).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

function base64Of(blob) {
  return new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), {onerror: reject});
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.readAsDataURL(blob);
  });
}
