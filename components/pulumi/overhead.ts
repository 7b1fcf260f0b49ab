// A large cluster has hundreds of steps, and most of what each costs is the SDK's own debugging aids.
import { log } from "./sdk";

/** The SDK formats some forty stack traces for each new resource. It lifts the limit for one, which goes into the state. */
export function withoutStackTraces<Made>(make: () => Made): Made {
  const usual = { stackTraceLimit: Error.stackTraceLimit, prepareStackTrace: Reflect.get(Error, "prepareStackTrace") };
  Object.assign(Error, { stackTraceLimit: 0, prepareStackTrace: () => "" });
  try {
    return make();
  } finally {
    Object.assign(Error, usual);
  }
}

const ABOUT_OUR_RESOURCE = /^(Registering resource|RegisterResource RPC (prepared|finished)): .*paceline:/;

let isDropping = false;

/** It also calls the engine three times to say that it is registering one, with or without `--debug`. */
export function dropRegistrationMessages(): void {
  if (isDropping) return;
  isDropping = true;
  const { debug } = log;
  const filtered: typeof debug = (text, ...rest) =>
    ABOUT_OUR_RESOURCE.test(text) ? Promise.resolve() : debug(text, ...rest);
  // With an SDK that does not allow this, a preview is only slower.
  Reflect.set(log, "debug", filtered);
}
