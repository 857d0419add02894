id: mill-brook
type: Brook
name: Mill Brook
