import { type RlHooks, SettingError } from '../../index.js';

/** For an extension that reads rewards as success rates, which only a verifier's rewards are. */
export function requireVerifier({ usesVerifier }: RlHooks, extensionName: string): void {
  if (!usesVerifier)
    throw new SettingError(
      ['method', extensionName],
      "it goes by success rates, and a reward model's scores are none.",
    );
}
