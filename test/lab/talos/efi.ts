import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import semver from "semver";

const SYSTEMD = "4a67b082-0a4c-41cf-b6c7-440b29bb8c4f";
const GLOBAL = "8be4df61-93ca-11d2-aa0d-00e098032b8c";
const ATTRIBUTES = Buffer.from([7, 0, 0, 0]);

const utf16 = (text: string) => Buffer.from(`${text}\0`, "utf16le");
const uint16 = (value: number) => Buffer.from([value & 0xff, value >> 8]);
const pathElement = (type: number, subtype: number, body: Buffer) =>
  Buffer.concat([Buffer.from([type, subtype]), uint16(body.length + 4), body]);

/** A node's UEFI variables, as the files of efivarfs. */
export class EfiVariables {
  private readonly folder: string;

  constructor(disk: string) {
    this.folder = join(disk, "sys/firmware/efi/efivars");
    mkdirSync(this.folder, { recursive: true });
  }

  loader(name: string): string {
    return this.read(`${name}-${SYSTEMD}`)?.toString("utf16le").replace(/\0$/, "") ?? "";
  }

  /** An empty value deletes the variable. */
  setLoader(name: string, value: string): void {
    if (value) this.write(`${name}-${SYSTEMD}`, utf16(value));
    else rmSync(join(this.folder, `${name}-${SYSTEMD}`), { force: true });
  }

  /** What a first install leaves, unless the scenario has its own. */
  addTalosBootEntry(): void {
    const partition = pathElement(4, 1, Buffer.alloc(38, 1));
    const path = Buffer.concat([
      partition,
      pathElement(4, 4, utf16("\\EFI\\boot\\BOOTX64.efi")),
      pathElement(0x7f, 0xff, Buffer.alloc(0)),
    ]);
    const option = Buffer.concat([Buffer.from([1, 0, 0, 0]), uint16(path.length), utf16("Talos Linux UKI"), path]);
    if (!this.read(`Boot0000-${GLOBAL}`)) this.write(`Boot0000-${GLOBAL}`, option);
    if (!this.read(`BootOrder-${GLOBAL}`)) this.write(`BootOrder-${GLOBAL}`, uint16(0));
  }

  /** Reads the boot entries as this release's installer does, and throws what it would. */
  listBootEntries(installer: string): void {
    if (semver.lt(installer, "1.11.0")) return;
    if (semver.lt(installer, "1.11.2")) return this.followBootOrder();
    if (this.has("BootOrder")) {
      within("failed to get BootOrder", () => {
        const order = this.variable("BootOrder");
        within("invalid boot order structure", () => parseBootOrder(order));
      });
    }
    for (const file of readdirSync(this.folder).sort()) {
      const digits = new RegExp(`^Boot([0-9A-Fa-f]{4})-${GLOBAL}$`).exec(file)?.[1];
      if (!digits) continue;
      const prefix = `failed to list existing Talos boot entries: failed to get boot entry Boot${digits}`;
      within(prefix, () => this.description(parseInt(digits, 16)));
    }
  }

  /** The first two releases stop at Talos's own entry. */
  private followBootOrder(): void {
    const order = within("failed to read BootOrder", () => this.variable("BootOrder"));
    for (const index of within("failed to unmarshal BootOrder", () => parseBootOrder(order))) {
      if (within(`failed to get boot entry ${index}`, () => this.description(index)) === "Talos Linux UKI") return;
    }
  }

  private description(index: number): string {
    const digits = index.toString(16).padStart(4, "0");
    const upper = `Boot${digits.toUpperCase()}`;
    return parseLoadOption(this.variable(this.has(upper) ? upper : `Boot${digits}`));
  }

  private has(name: string): boolean {
    return existsSync(join(this.folder, `${name}-${GLOBAL}`));
  }

  private variable(name: string): Buffer {
    return within(`reading "${name}" in scope ${GLOBAL}`, () => {
      if (!this.has(name)) throw new Error("no such file or directory");
      const file = readFileSync(join(this.folder, `${name}-${GLOBAL}`));
      if (file.length < ATTRIBUTES.length) throw new Error("malformed, less than 4 bytes long");
      return file.subarray(ATTRIBUTES.length);
    });
  }

  private read(file: string): Buffer | undefined {
    const path = join(this.folder, file);
    return existsSync(path) ? readFileSync(path).subarray(ATTRIBUTES.length) : undefined;
  }

  private write(file: string, value: Buffer): void {
    writeFileSync(join(this.folder, file), Buffer.concat([ATTRIBUTES, value]));
  }
}

/** Wraps an error as Go does. */
export function within<Result>(prefix: string, action: () => Result): Result {
  try {
    return action();
  } catch (error) {
    throw new Error(`${prefix}: ${(error as Error).message}`);
  }
}

function parseBootOrder(order: Buffer): number[] {
  if (order.length % 2) throw new Error(`invalid length: ${order.length} bytes`);
  return Array.from({ length: order.length / 2 }, (_, index) => order.readUInt16LE(index * 2));
}

/** Returns the description. */
function parseLoadOption(option: Buffer): string {
  if (option.length < 6) throw new Error(`invalid load option: minimum 6 bytes are required, got ${option.length}`);
  // Talos looks for the description's end at any alignment, and assumes that it found it one byte early.
  const end = option.indexOf(Buffer.alloc(2), 6);
  if (end < 0) throw new Error("no null code point marking end of Description found");
  const [declared, rest] = [option.readUInt16LE(4), option.subarray(end + 3)];
  // It is -1 where the option ends with the two zeros.
  const available = option.length - (end + 3);
  if (declared > available) {
    throw new Error(`declared length of FilePath (${declared}) overruns available data (${available})`);
  }
  let paths = within("failed unmarshaling FilePath", () => skipDevicePath(rest.subarray(0, declared)));
  while (paths.length > 0) paths = within("failed unmarshaling ExtraPath", () => skipDevicePath(paths));
  return new TextDecoder("utf-16le", { ignoreBOM: true }).decode(option.subarray(6, end + 1));
}

/** Returns what follows the path's end element. */
function skipDevicePath(bytes: Buffer, index = 0): Buffer {
  if (bytes.length === 0) {
    const subject = index === 0 ? "empty DevicePath" : `got DevicePath with ${index} elements, but`;
    throw new Error(`${subject} without End Of Path element`);
  }
  if (bytes.length < 4) throw new Error(`dangling bytes at the end of device path: ${bytes.toString("hex")}`);
  const [kind, length] = [bytes.toString("hex", 0, 2), bytes.readUInt16LE(2)];
  if (length > bytes.length) throw new Error(`path element larger than rest of buffer: ${length} > ${bytes.length}`);
  if (length < 4) throw new Error(`path element must be at least 4 bytes (header), length indicates ${length}`);
  if (kind === "7fff") return bytes.subarray(length);
  within(`failed decoding path element ${index}`, () => checkElement(kind, bytes.subarray(4, length)));
  return skipDevicePath(bytes.subarray(length), index + 1);
}

function checkElement(kind: string, body: Buffer): void {
  if (kind === "0401" && body.length !== 38) {
    throw new Error(`invalid HardDrivePath element, expected 38 bytes, got ${body.length}`);
  }
  if (kind !== "0404") return;
  if (body.length < 2) throw new Error("FilePath must be at least 2 bytes because of UTF-16 null terminator");
  const name = new TextDecoder("utf-16le", { ignoreBOM: true }).decode(body);
  if (name.indexOf("\0") !== name.length - 1) throw new Error("FilePath not properly null-terminated");
}
