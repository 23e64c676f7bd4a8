/** `owner/name`, or one of the old names that have no owner, and perhaps `@revision`. */
export const HUB_NAME = /^(\w[\w.-]*(?:\/\w[\w.-]*)?)(?:@([\w./-]+))?$/;

/** Undefined if this is no name on the Hugging Face Hub. */
export function splitHubName(name: string): { repo: string; revision?: string } | undefined {
  const [, repo, revision] = HUB_NAME.exec(name) ?? [];
  return repo ? { repo, revision } : undefined;
}
