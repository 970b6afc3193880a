/* `boxes` (box, west, south, east, north) on a grid of $step degrees, which is no smaller than any box. Joining on
   that grid keeps the work in proportion to the objects. */
turns AS (
    /* A box that runs past the antimeridian is also seen from the other side. */
    SELECT box, west + turn AS west, south, east + turn AS east, north
    FROM boxes, (VALUES (-360), (0), (360)) AS whole(turn)
    WHERE east + turn > -180 AND west + turn < 180
),
keyed AS (
    SELECT DISTINCT turns.*, floor(x / $step) AS grid_x, floor(y / $step) AS grid_y
    FROM turns, (VALUES (0), (1)) AS across(right_side), (VALUES (0), (1)) AS down(top_side),
        LATERAL (SELECT if(right_side = 1, east, west) AS x, if(top_side = 1, north, south) AS y)
)
