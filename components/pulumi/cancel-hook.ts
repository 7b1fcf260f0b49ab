// On Ctrl-C the engine calls the provider's Cancel, which the SDK answers without telling us. Once a provider is
// configured that is the only call whose request is protobuf's Empty, so decoding one gives it away.
import { createRequire } from "node:module";

type Decode = (bytes: Uint8Array) => unknown;

/** `host` is the SDK's script that serves the provider. Throws if that SDK's Cancel would not reach the listener. */
export function onCancelCall(listener: () => void, host = process.argv[1] ?? __filename): void {
  const requireAsHost = createRequire(host);
  const { Empty } = requireAsHost("google-protobuf/google/protobuf/empty_pb") as {
    Empty: { deserializeBinary: Decode };
  };
  const { ResourceProviderService } = requireAsHost("@pulumi/pulumi/proto/provider_grpc_pb") as {
    ResourceProviderService: { cancel: { requestDeserialize: Decode } };
  };
  let isHooked = false;
  let onDecode = (): void => void (isHooked = true);
  const decode = Empty.deserializeBinary;
  Empty.deserializeBinary = (bytes) => {
    onDecode();
    return decode(bytes);
  };

  // None of this is the SDK's public interface, so try it before relying on it.
  ResourceProviderService.cancel.requestDeserialize(Buffer.alloc(0));
  if (!isHooked) throw new Error("the SDK decodes Cancel in another way");
  onDecode = listener;
}
