import { post, readLink } from "./api.js";
import { element } from "./dom.js";
import { createPasskey } from "./passkey.js";
import { aside, attempt, failureSlot, field, paragraph, showCard } from "./widgets.js";

export async function show() {
  const link = readLink(location.href);
  const enrolment = await post("enrolment/options", { link });
  const label = element("input", { type: "text", value: enrolment.label, maxlength: "80", required: true });
  const button = element("button", { class: "primary" }, "Create passkey");
  const slot = failureSlot();
  const form = element("form", { class: "stack" }, field("Name of this passkey", label), slot, button);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    attempt(button, slot, async () => {
      const credential = await createPasskey(enrolment.options.publicKey);
      await post("enrolment/offer", { link, label: label.value, credential });
      showDone();
    });
  });
  showCard(
    "Add a passkey",
    paragraph(
      "You will use it to approve an agent's risky writes and to undo its work. Your database checks each signature.",
    ),
    form,
    aside("Keep the command that printed this link running until you are done."),
  );
}

function showDone() {
  showCard(
    "Your passkey is ready",
    paragraph("When an agent needs your approval, it gives you a link. Everything that waits is also in the inbox."),
    element("a", { class: "button", href: "/" }, "Open the inbox"),
  );
}
