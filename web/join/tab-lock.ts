const LOCK_NAME = 'covey join page';

/** Resolves once this is the only tab of the page that may touch its storage, which it stays until it is closed. */
export function becomeOnlyTab(onWaiting: () => void): Promise<void> {
  return new Promise((resolve) => {
    const hold = () => {
      resolve();
      return new Promise(() => {});
    };
    void navigator.locks.request(LOCK_NAME, { ifAvailable: true }, (lock) => {
      if (lock) return hold();
      onWaiting();
      void navigator.locks.request(LOCK_NAME, hold);
      return undefined;
    });
  });
}
