import { EMPTY_SCHEMATIC } from "../../../../cluster/talos/image";
import { asIs, imageOf, SCHEMATIC, table } from "../../stand-ins/world";

const OTHER = "b".repeat(64);
const STOCK = "ghcr.io/siderolabs/installer:v1.13.9";
const OWN = "registry.invalid/mine:v1.13.9";
const runs = (change) => (w) => Object.assign(w.machines["w-1"].facts, change);
const to = (image, extensions?, rest = {}) => ({
  of: ["w-1"],
  target: { version: "v1.13.9", image, extensions },
  ...rest,
});
const losing = (...allowLosing) => ({ options: { allowLosing } });
const plain = runs({ schematic: undefined, extensions: [], platform: "metal" });
const declares = (image) => (w) => (w.machines["w-1"].config = `machine: { install: { image: "${image}" } }`);
const to14 = (image) => ({ of: ["w-1"], target: { version: "v1.14.0", image } });
const secure = runs({ secureBoot: true });

// prettier-ignore
table("image", [
  ["the same schematic", asIs, to(imageOf(SCHEMATIC))],
  ["a schematic that adds an extension", asIs, to(imageOf(OTHER), ["i915", "iscsi-tools"])],
  ["a schematic that drops one", asIs, to(imageOf(OTHER), ["i915"]), /^block w-1: .* lacks iscsi-tools .*allowLosing: \[iscsi-tools\]/],
  ["the same, allowed by name", asIs, to(imageOf(OTHER), ["i915"], losing("siderolabs/iscsi-tools"))],
  ["an extension under its new name", runs({ extensions: ["i915-ucode", "usb-modem"] }), to(imageOf(OTHER), ["i915", "usb-modem-drivers"])],
  ["a schematic known only by its ID", asIs, to(imageOf(OTHER)), /^warn w-1: cannot tell .* keeps iscsi-tools/],
  ["the plain installer for a node with extensions", asIs, to(STOCK), /^block w-1: .* lacks iscsi-tools/],
  ["the empty schematic for the same", asIs, to(imageOf(EMPTY_SCHEMATIC)), /^block w-1: .* lacks iscsi-tools/],
  ["any other image with no schematic", asIs, to(OWN), /^block w-1: .* lacks iscsi-tools/],
  ["one's own build after one's own build", runs({ schematic: undefined, secureBoot: true }), to(OWN), /^warn w-1: .* Secure Boot/, /^warn w-1: cannot tell/],
  ["the plain installer after one's own build", runs({ schematic: undefined }), to(STOCK), /^block w-1/],
  ["the plain installer for a plain node", runs({ schematic: EMPTY_SCHEMATIC, extensions: [] }), to(STOCK)],
  ["the plain installer for a board with an overlay", runs({ extensions: [] }), to(STOCK), /^block w-1: .* lacks the overlay/],
  ["the same, allowed", runs({ extensions: [] }), to(STOCK, undefined, losing("overlay"))],
  ["Secure Boot kept", secure, to(imageOf(SCHEMATIC, "-secureboot"))],
  ["the ordinary installer for a Secure Boot node", secure, to(imageOf(SCHEMATIC)), /^block w-1: w-1 uses Secure Boot/],
  ["the stock installer for a Secure Boot node with no schematic", runs({ secureBoot: true, schematic: undefined, extensions: [] }), to(STOCK), /^block w-1/],
  ["the ordinary factory installer for the same", runs({ secureBoot: true, schematic: undefined, extensions: [] }), to(imageOf(OTHER)), /^block w-1/],
  ["any other image for a Secure Boot node from the factory", runs({ secureBoot: true, schematic: EMPTY_SCHEMATIC, extensions: [] }), to(OWN), /^block w-1/],
  ["another schematic for a board with an overlay", runs({ extensions: [] }), to(imageOf(OTHER), ["i915"])],
  ["the same, allowed", secure, to(imageOf(SCHEMATIC), undefined, losing("SecureBoot"))],
  ["Secure Boot gained", asIs, to(imageOf(SCHEMATIC, "-secureboot")), /^block w-1: w-1 does not use Secure Boot/],
  ["the same, allowed", asIs, to(imageOf(SCHEMATIC, "-secureboot"), undefined, { options: { allowGaining: ["secureboot"] } })],
  ["no image", (w) => (w.member("w-1").listed.problem = "Set talosImageURL."), to(undefined), /^block w-1: no installer image .* Set talosImageURL/],
  ["the stock installer of 1.14", plain, to14(STOCK.replace("13.9", "14.0")), /^block w-1: ghcr.io\/siderolabs\/installer has no v1.14.0, since .* Use factory.talos.dev\/metal-installer\/376567\w+:v1.14.0, with paceline:images/],
  ["the same with no inventory", plain, to14(undefined), /^block w-1: no installer image is known for w-1: .* only the image factory .* Use factory.talos.dev\/metal-installer\/376567/],
  ["an installer whose next tag cannot be told", (w) => (plain(w), declares("registry.invalid/mine:latest")(w)), to(undefined), /^block w-1: .* names the installer registry.invalid\/mine:latest.*paceline:images/],
  ["the stock installer after one's own", (w) => (plain(w), declares(OWN)(w)), to(STOCK), /^warn w-1: .* installer from registry.invalid\/mine, and the new one is from ghcr.io/],
  ["the public factory after a private one", declares(`registry.invalid/installer/${SCHEMATIC}:v1.13.7`), to(imageOf(SCHEMATIC)), /^warn w-1: .* installer from registry.invalid/],
  ["a tag after a digest", declares(`${imageOf(SCHEMATIC)}@sha256:${OTHER}`), to(imageOf(SCHEMATIC)), /^warn w-1: .* pins the installer/],
  ["a rollback that loses what the upgrade added", asIs, to(STOCK, undefined, { operation: "rollback" }), /^warn w-1: .* lacks iscsi-tools$/],
  ["a rollback with only a version recorded", asIs, to(undefined, undefined, { operation: "rollback" })],
  ["a reboot", asIs, to(undefined, undefined, { operation: "reboot" })],
]);
