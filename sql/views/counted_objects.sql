-- The detections that count: those at their detector's min_score or above.
SELECT detections.*
FROM detections
JOIN detectors USING (detector)
WHERE detections.score >= detectors.min_score
