// The review page. Events change the state, and every panel is then drawn from one view of it.
import { dropUnwanted } from "./review/cache.js";
import { showClip } from "./review/clip.js";
import { showDrawing } from "./review/drawing.js";
import { showExplanation } from "./review/explanation.js";
import "./review/export.js";
import "./review/keys.js";
import { loadModels, showModels } from "./review/models.js";
import { showReading } from "./review/reading-form.js";
import { showResult } from "./review/result.js";
import { onChange, state } from "./review/state.js";
import { showStatus } from "./review/status.js";
import { showTools } from "./review/tools.js";
import { showUnsaved } from "./review/unsaved.js";
import { currentView } from "./review/view.js";
import { showImage } from "./review/viewer.js";
import { showWorklist } from "./review/worklist.js";

// The image comes last, as it fills the room that the others leave.
const PANELS = [
  showModels,
  showWorklist,
  showStatus,
  showResult,
  showClip,
  showExplanation,
  showReading,
  showUnsaved,
  showDrawing,
  showTools,
  showImage,
];

onChange(() => {
  state.view = currentView();
  dropUnwanted();
  for (const show of PANELS) show(state.view);
});
loadModels();
