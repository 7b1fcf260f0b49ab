// When Talos's installer refuses a Boot#### variable, and in what words. It follows Talos where Talos departs from
// the UEFI specification.

export const ATTRIBUTE_BYTES = 4;
const OPTION_HEADER_BYTES = 6;
const ELEMENT_HEADER_BYTES = 4;
const HARD_DRIVE_BYTES = 38;

/** Type and subtype. */
const [END_OF_PATH, HARD_DRIVE, FILE_PATH] = [0x7fff, 0x0401, 0x0404];

/** The description, or the error. `option` is the variable without its attribute bytes. */
export function parseLoadOption(option: Buffer): { description?: string; error?: string } {
  if (option.length < OPTION_HEADER_BYTES) {
    return { error: `invalid load option: minimum 6 bytes are required, got ${option.length}` };
  }
  // Talos looks for two zero bytes at any alignment, and takes the first for the high byte of the last character.
  const zeros = option.indexOf(Buffer.alloc(2), OPTION_HEADER_BYTES);
  if (zeros === -1) return { error: "no null code point marking end of Description found" };
  const [start, length] = [zeros + 3, option.readUInt16LE(4)];
  const available = option.length - start;
  if (length > available) {
    return { error: `declared length of FilePath (${length}) overruns available data (${available})` };
  }
  const error = pathListError(option.subarray(start, start + length));
  return error ? { error } : { description: option.toString("utf16le", OPTION_HEADER_BYTES, zeros + 1) };
}

function pathListError(list: Buffer): string | undefined {
  let [field, elements, rest] = ["FilePath", 0, list];
  const fail = (cause: string): string => `failed unmarshaling ${field}: ${cause}`;

  while (rest.length >= ELEMENT_HEADER_BYTES) {
    const [type, length] = [rest.readUInt16BE(0), rest.readUInt16LE(2)];
    if (length > rest.length) return fail(`path element larger than rest of buffer: ${length} > ${rest.length}`);
    if (length < ELEMENT_HEADER_BYTES) {
      return fail(`path element must be at least 4 bytes (header), length indicates ${length}`);
    }
    const error = elementError(type, rest.subarray(ELEMENT_HEADER_BYTES, length));
    if (error) return fail(`failed decoding path element ${elements}: ${error}`);
    rest = rest.subarray(length);
    if (type !== END_OF_PATH) elements += 1;
    else if (rest.length === 0) return undefined;
    else [field, elements] = ["ExtraPath", 0];
  }
  if (rest.length > 0) return fail(`dangling bytes at the end of device path: ${rest.toString("hex")}`);
  const path = elements === 0 ? "empty DevicePath" : `got DevicePath with ${elements} elements, but`;
  return fail(`${path} without End Of Path element`);
}

function elementError(type: number, body: Buffer): string | undefined {
  if (type === HARD_DRIVE && body.length !== HARD_DRIVE_BYTES) {
    return `invalid HardDrivePath element, expected 38 bytes, got ${body.length}`;
  }
  if (type !== FILE_PATH) return undefined;
  if (body.length < 2) return "FilePath must be at least 2 bytes because of UTF-16 null terminator";
  const isTerminated = body.toString("utf16le").indexOf("\0") * 2 === body.length - 2;
  return isTerminated ? undefined : "FilePath not properly null-terminated";
}
