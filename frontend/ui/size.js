import { useLayoutEffect, useState } from "../vendor/hooks.js";

/**
 * The inner size, without scrollbars, of an element that lives as long as its component.
 * @param {{current: HTMLElement | null}} ref
 */
export function useSize(ref) {
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const element = ref.current;
    if (!element) return;
    const measure = () => setSize({ width: element.clientWidth, height: element.clientHeight });
    const observer = new ResizeObserver(measure);
    observer.observe(element);
    measure();
    return () => observer.disconnect();
  }, []);
  return size;
}
