import io

import numpy as np
from synthetic_videos import draw_scene


def test_embed_takes_boxes_in_one_frame(api, model):
    frame, boxes = draw_scene((1, 40), (3, 300)), [[40, 20, 120.4, 220], [300, -5, 370, 210]]
    frame.save(content := io.BytesIO(), "PNG")

    def post_boxes(text, image_count=1):
        files = [("image", ("frame.png", content.getvalue()))] * image_count
        return api.post("/api/embed", files=files, data={"boxes_xyxy": text})

    expected = model.embed(frame, boxes_xyxy=boxes)
    np.testing.assert_allclose(post_boxes(str(boxes)).json()["embeddings"], expected, atol=1e-5)
    assert post_boxes("[]").json()["embeddings"] == []
    for response, message in (
        (post_boxes("40,20,120,220"), "expected JSON"),
        (post_boxes("[[50, 20, 40, 220]]"), "boxes_xyxy[0]"),
        (post_boxes(str(boxes), image_count=2), "marks one image"),
        (post_boxes(str(boxes * 501)), "limit is 1000"),
    ):
        assert response.is_client_error
        assert message in response.json()["detail"]
