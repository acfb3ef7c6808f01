// The host's half in the browser. It carries messages, and decides only the frame's size: the rest is the kernel's.
const MOST_HEIGHT = 900, MOST_CHARACTERS = 1_000_000, MOST_WAITING = 100, GOODBYE_MS = 1000;
const RULE = "1px solid rgba(128,128,128,0.35)";
const VARIABLES = {
  "--color-background-primary": "--jp-layout-color0",
  "--color-background-secondary": "--jp-layout-color1",
  "--color-background-tertiary": "--jp-layout-color2",
  "--color-text-primary": "--jp-content-font-color1",
  "--color-text-secondary": "--jp-content-font-color2",
  "--color-border-primary": "--jp-border-color1",
  "--font-sans": "--jp-content-font-family",
  "--font-mono": "--jp-code-font-family",
};

function looks() {
  const style = getComputedStyle(document.body);
  const variables = Object.entries(VARIABLES).map(([name, own]) => [name, style.getPropertyValue(own).replace(/\s+/g, " ")]);
  return {
    theme: document.body.dataset.jpThemeLight === "false" ? "dark" : "light",
    styles: {variables: Object.fromEntries(variables.filter(([, value]) => value))},
    containerDimensions: {maxHeight: MOST_HEIGHT},
  };
}

function render({model, el}) {
  const add = (tag, style) => el.appendChild(Object.assign(document.createElement(tag), {style}));
  el.style = `border:${RULE};color:var(--jp-content-font-color1);overflow-wrap:anywhere`;
  el.classList.add("wirelab-app", "tex2jax_ignore", "mathjax_ignore");
  const caption = add("div", "padding:4px 10px;font-size:12px;background:rgba(128,128,128,0.15)");
  const frame = add("iframe", "display:block;width:100%;height:300px;border:0");
  const rows = add("div", "");
  caption.textContent = "Waiting for the kernel…";
  frame.title = "The app";
  frame.sandbox = "allow-scripts allow-same-origin allow-forms";

  const view = String(Math.random());
  const toKernel = (kind, details) => model.send({view, kind, ...details});
  const toApp = message => frame.contentWindow?.postMessage(message, "*");  // an opaque origin has no name
  let waiting = 0, mostRows = Infinity, isReady = false, lastLooks = "";

  function restyle() {
    const now = looks();
    frame.style.colorScheme = now.theme;
    if (lastLooks !== JSON.stringify(now)) toKernel("looks", {looks: now, isReady});
    lastLooks = JSON.stringify(now);
  }

  function fromApp({source, data}) {
    if (!source || source !== frame.contentWindow) return;
    if (data?.method === "ui/notifications/sandbox-proxy-ready") {
      isReady = false;  // a frame loads again whenever its cell is moved
      return toKernel("sandbox");
    }
    if (data?.method === "ui/notifications/size-changed") {
      if (data.params?.height > 0) frame.style.height = `${Math.min(Math.ceil(data.params.height), MOST_HEIGHT)}px`;
      return;
    }
    const text = JSON.stringify(data) ?? "null";
    if (text.length > MOST_CHARACTERS || waiting >= MOST_WAITING) {
      const message = `This host takes ${MOST_CHARACTERS} characters a message, and ${MOST_WAITING} messages at once.`;
      if (data?.id !== undefined) toApp({jsonrpc: "2.0", id: data.id, error: {code: -32000, message}});
      return;
    }
    isReady ||= data?.method === "ui/notifications/initialized";
    waiting++;
    toKernel("message", {text});
  }

  function fromKernel(news) {
    if (news.view !== view) return;
    if (news.start) {
      caption.textContent = news.start.caption;
      frame.src = news.start.sandbox;
      mostRows = news.start.mostRows;
    }
    if (news.heard) waiting--;
    if (isReady || !news.closing) news.messages.forEach(text => toApp(JSON.parse(text)));
    rows.insertAdjacentHTML("beforeend", news.rows.join(""));  // escaped by the kernel
    while (rows.childElementCount > mostRows) rows.firstChild.remove();
    if (news.closing) setTimeout(() => {
      frame.remove();
      caption.textContent = "This app has been closed.";
    }, GOODBYE_MS);
  }

  const themes = new MutationObserver(restyle);
  themes.observe(document.body, {attributeFilter: ["data-jp-theme-name"]});
  addEventListener("message", fromApp);
  model.on("msg:custom", fromKernel);
  toKernel("shown");
  restyle();
  return () => {
    themes.disconnect();
    removeEventListener("message", fromApp);
    model.off("msg:custom", fromKernel);
  };
}

export default {render};
