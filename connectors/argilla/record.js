// Mends Argilla 2.8's annotation page while it shows one of our records. Argilla moves on when an answer was not
// saved, and its digit keys toggle whichever option has the focus.
function mendPage() {
  const MARKS = ["faulty_steps", "missed_steps"];
  const LINE = /^\s*(?:step\s*)?(\d+)\s*(?:\(([^)]*)\))?\s*:(.*)$/i;
  const SAVE_TIMEOUT_MS = 30000;
  const SECOND_DIGIT_MS = 1000;

  let failure = null; // of the last save
  let isLeaving = false; // from a save until the next record is shown
  let missedKey = false; // a digit came while no record could take it
  let lastDigit = null;
  let shownForm = null;

  const form = () => document.querySelector(".flywheel") && document.querySelector(".questions-form")?.__vue__;
  const question = (name) => form().record.questions.find((item) => item.name === name);
  const options = (name) => question(name)?.answer.values ?? [];
  const chosen = (name) => options(name).filter((option) => option.isSelected).map((option) => option.value);
  const marked = () => [...new Set(MARKS.flatMap(chosen))];
  const stepTurn = (number) => document.querySelector(`.flywheel .step-${number}`);
  const callsOf = (turn) => document.querySelector(`.flywheel ${turn} > .editable`)?.textContent ?? "";
  const lines = () => question("correction").answer.value.split("\n").filter((line) => line.trim());
  const storageKey = () => `flywheel unsaved ${form().record.id}`;

  const banner = Object.assign(document.createElement("div"), { id: "flywheel-message", role: "alert", hidden: true });
  banner.style.cssText =
    "position:fixed;z-index:9999;top:0;left:0;right:0;padding:16px 24px;background:#b3261e;color:white;font-size:16px";
  document.body.append(banner);

  function say(text) {
    banner.textContent = text;
    banner.hidden = !text;
  }

  // Saving

  function failureText(status) {
    if (status === 401) return "Not saved: you are signed out. Reload and sign in. Your answer is kept in this tab.";
    if (status === 404) return "Not saved: this record was withdrawn. Press → for the next one.";
    if (status === 409) return "Not saved: an earlier try had arrived. Reload, and check the answer under Submitted.";
    const cause = status === 0 || status >= 500 ? "the server does not answer" : `the server refused it (${status})`;
    return `Not saved: ${cause}. Your answer is kept here. Try again.`;
  }

  const open = XMLHttpRequest.prototype.open;
  XMLHttpRequest.prototype.open = function (method, url, ...rest) {
    if (/\/responses\b/.test(url) && method.toUpperCase() !== "GET" && form()) {
      const key = storageKey();
      const values = form().record.questions.map((item) => [item.name, item.answer.valuesAnswered]);
      // It outlives a reload, and the sign-in page that an expired session leads to.
      sessionStorage.setItem(key, JSON.stringify(Object.fromEntries(values)));
      this.addEventListener("loadstart", () => (this.timeout = SAVE_TIMEOUT_MS));
      this.addEventListener("readystatechange", () => {
        if (this.readyState !== XMLHttpRequest.DONE) return;
        // A proxy's own sign-in page has status 200 too, and Argilla would take it for the saved answer.
        const isPage = this.status === 200 && !/json/.test(this.getResponseHeader("content-type"));
        if (isPage) Object.defineProperty(this, "status", { value: 407 });
        const isSaved = this.status >= 200 && this.status < 300;
        failure = isSaved ? null : failureText(this.status);
        if (isSaved) sessionStorage.removeItem(key);
        say(failure);
      });
    }
    return open.call(this, method, url, ...rest);
  };

  // The form emits these events to ask for a save. The view around it emits them again to move on, saved or not.
  const vue = $nuxt.constructor.prototype;
  const emit = vue.$emit;
  vue.$emit = function (name, ...rest) {
    if (/^on-(submit|discard)-responses$/.test(name) && form()) {
      if (this !== form()) {
        if (failure) return this;
        isLeaving = true;
        this.$parent.$nextTick(() => whenIdle(this.$parent));
      } else if (name === "on-submit-responses") {
        const problem = question("faulty_steps") && conversationProblem();
        say(problem);
        if (problem) return this;
      }
    }
    return emit.call(this, name, ...rest);
  };

  function whenIdle(list) {
    if (list.fetching) setTimeout(whenIdle, 20, list);
    else isLeaving = false;
  }

  function onNewForm() {
    failure = lastDigit = null;
    isLeaving = false;
    const unsaved = JSON.parse(sessionStorage.getItem(storageKey()));
    say(unsaved && "This answer of yours was not saved. Check it, and submit it again.");
    if (unsaved) form().record.questions.forEach((item) => item.answer.fill({ value: unsaved[item.name] }));
    if (form().isBulkMode) return; // one record's call is no correction of the others
    if (question("faulty_steps")) form().$watch(marked, onMarksChanged);
    else if (question("classes")) form().$watch(() => chosen("verdict")[0], offerCall);
  }

  function watchForForms() {
    if (form() !== shownForm && (shownForm = form())) onNewForm();
    if (!shownForm) say(null);
  }

  // The right call

  function offerCall(verdict) {
    const box = question("correction").answer;
    if (verdict === "error" && !box.value) box.value = callsOf(".asked");
  }

  function onMarksChanged(now, before) {
    const lineOf = (number) => `${number}: ${callsOf(`.step-${number}`)}`;
    const added = now.filter((number) => !before.includes(number));
    const untouched = before.filter((number) => !now.includes(number)).map(lineOf);
    if (!added.length && !untouched.length) return;
    const kept = lines().filter((line) => !untouched.includes(line));
    const missing = added.filter((number) => !kept.some((line) => LINE.exec(line)?.[1] === number));
    question("correction").answer.value = [...kept, ...missing.map(lineOf)].join("\n");
    if (added.length) choose("error");
  }

  function conversationProblem() {
    const steps = marked();
    const isFaulty = chosen("verdict")[0] === "error";
    const hasMarks = isFaulty || steps.length || chosen("unsure_steps").length;
    if (form().isBulkMode && hasMarks) return "Mark steps in the view of one record.";
    if (isFaulty && !steps.length) return "Mark the steps that are faulty, or choose All fine.";
    if (!isFaulty && steps.length) return `Step ${steps[0]} is marked. Unmark it, or choose Faults.`;
    const heads = lines().map((line) => LINE.exec(line));
    const lacksNumber = heads.length && !heads[0] && steps.length !== 1;
    if (lacksNumber) return "Begin each right call with its step's number, as in 7: no call.";
    const stray = heads.find((head) => head && !steps.includes(head[1]));
    if (stray) return `Step ${stray[1]} has a right call but is not marked. Mark it, or delete its line.`;
    const known = options("classes").map((option) => option.text);
    const named = heads.flatMap((head) => head?.[2]?.split(",") ?? []).map((name) => name.trim().replaceAll("_", " "));
    const unknown = named.find((name) => name && !known.some((text) => text.toLowerCase() === name.toLowerCase()));
    return unknown ? `There is no class "${unknown}".` : askForClassesOfEachStep(heads);
  }

  // Which of several classes goes with which of several steps is not for us to guess.
  function askForClassesOfEachStep(heads) {
    const classes = chosen("classes").map((name) => name.replaceAll("_", " "));
    const headOf = (number) => heads.find((head) => head?.[1] === number);
    const steps = chosen("faulty_steps");
    const unclear = steps.filter((number) => headOf(number)?.[2] === undefined);
    if (steps.length < 2 || classes.length < 2 || !unclear.length) return null;
    const withClasses = (number) => `${number} (${classes.join(", ")}):${headOf(number)?.[3] ?? ""}`;
    const numbers = heads.map((head) => head?.[1]);
    const old = lines().map((line, place) => (unclear.includes(numbers[place]) ? withClasses(numbers[place]) : line));
    const added = unclear.filter((number) => !headOf(number)).map(withClasses);
    question("correction").answer.value = [...old, ...added].join("\n");
    return "Under Right calls, each step now lists the classes. Delete those that do not fit it, and submit again.";
  }

  // Keys

  function choose(verdict) {
    for (const option of options("verdict")) option.isSelected = option.value === verdict;
  }

  function toggleStep(name, number) {
    const option = options(name).find((item) => item.value === number);
    option.isSelected = !option.isSelected;
  }

  function onStepDigit(name, event) {
    const isSecond = lastDigit?.name === name && event.timeStamp - lastDigit.time < SECOND_DIGIT_MS;
    const first = isSecond && stepTurn(lastDigit.key + event.key) ? lastDigit.key : "";
    if (first) toggleStep(name, first);
    const number = first + event.key;
    lastDigit = first || !stepTurn(number) ? null : { name, key: event.key, time: event.timeStamp };
    if (stepTurn(number)) toggleStep(name, number);
  }

  function onDigit(event) {
    say(failure);
    const names = form().record.questions.map((item) => item.name);
    const focused = names[form().autofocusPosition] ?? "";
    const isMarking = MARKS.includes(focused) && chosen("verdict")[0] === "error";
    if (isMarking || focused === "unsure_steps") return onStepDigit(focused, event);
    const verdict = options("verdict")[event.key - 1]?.value;
    if (!verdict) return;
    choose(verdict);
    form().updateQuestionAutofocus(verdict === "error" ? 1 : 0);
  }

  function onKey(event) {
    const isTyping = event.target.isContentEditable || event.target.matches?.("textarea, input:not([type=checkbox])");
    if (!form() || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    watchForForms();
    const isDigit = /^\d$/.test(event.key);
    const isAction = ["Enter", "Backspace"].includes(event.key) && !event.shiftKey;
    const isComma = event.key === ","; // between steps' numbers
    if (!isDigit) lastDigit = null;
    if (!isDigit && !isAction && !isComma) return;
    event.preventDefault();
    event.stopImmediatePropagation();
    if (event.repeat || isComma) return;
    if (isLeaving || form().isSaving) {
      missedKey = isDigit || missedKey;
      return;
    }
    // Else Enter would submit the suggestion in place of the verdict that was typed.
    if (missedKey && event.key === "Enter") say("Your key came before this record did. Choose the verdict again.");
    else if (isDigit) onDigit(event);
    else if (event.key === "Enter") form().onSubmit();
    else form().onDiscard();
    missedKey = false;
  }

  addEventListener("keydown", onKey, true);
  new MutationObserver(watchForForms).observe(document.body, { childList: true, subtree: true });
  watchForForms();
}

// This frame goes with its record, so the code runs in the page itself.
if (!parent.document.getElementById("flywheel-message")) parent.eval(`(${mendPage})()`);
